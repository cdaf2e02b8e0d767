apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels: {kreplay/recorded: "true"}
    spec:
      volumes:
        - {name: kreplay-tap, emptyDir: {}}
        - {name: kreplay-spool, emptyDir: {}}
      initContainers:
        - name: kreplay-tap
          image: kreplay
          args: [tap, /kreplay/tap, --spool=/kreplay/var/spool]
          volumeMounts:
            - {name: kreplay-tap, mountPath: /kreplay/tap}
            - {name: kreplay-spool, mountPath: /kreplay/var}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: 20m, memory: 96Mi}

        # In the service's image: notes the image's PYTHONPATH, and compiles the tap for its Python.
        - name: kreplay-prepare
          image: replaced-by-the-services
          command: [python3, -I, -S, /kreplay/tap, prepare]
          workingDir: /
          volumeMounts:
            - {name: kreplay-tap, mountPath: /kreplay/tap}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: 20m, memory: 96Mi}

        # It has no probes: a startup probe would delay the service, and the others count towards the pod's readiness.
        - name: kreplay-sidecar
          image: kreplay
          restartPolicy: Always
          args: [sidecar, --spool=/kreplay/var/spool, --start-anyway]
          env:
            - {name: KREPLAY_LINGER, value: "25"}
            - {name: KREPLAY_METRICS, value: "[::]:9847"}
          envFrom:
            - configMapRef: {name: kreplay}
            - secretRef: {name: kreplay, optional: true}
          ports:
            - {name: kreplay-metrics, containerPort: 9847}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: kreplay-spool, mountPath: /kreplay/var}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: 20m, memory: 96Mi}

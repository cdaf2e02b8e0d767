# The ledger with the tap and the sidecar, to copy from. `make generate` makes it of kustomize/example.
# What names kreplay is added; the rest is the service's own.
apiVersion: v1
data:
  KREPLAY_BOOTSTRAP: kafka:9092
  KREPLAY_JOURNAL: redis://kreplay-redis:6379/0
  KREPLAY_STORE: s3://incidents/kreplay
kind: ConfigMap
metadata:
  name: kreplay
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
spec:
  selector:
    matchLabels:
      app: ledger
  template:
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: kreplay-tap,kreplay-spool,
      labels:
        app: ledger
        kreplay/recorded: "true"
    spec:
      containers:
      - env:
        - name: KAFKA_BOOTSTRAP
          value: kafka:9092
        - name: KREPLAY_SERVICE
          value: ledger
        - name: PYTHONPATH
          value: /kreplay/tap/boot::$(PYTHONPATH)
        - name: KREPLAY_SPOOL
          value: /kreplay/var/spool
        image: registry.example/ledger:41
        name: ledger
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        volumeMounts:
        - mountPath: /kreplay/tap
          name: kreplay-tap
        - mountPath: /kreplay/var
          name: kreplay-spool
      initContainers:
      - args:
        - tap
        - /kreplay/tap
        - --spool=/kreplay/var/spool
        image: registry.example/kreplay:0.1.0
        name: kreplay-tap
        resources:
          requests:
            cpu: 20m
            memory: 96Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        volumeMounts:
        - mountPath: /kreplay/tap
          name: kreplay-tap
        - mountPath: /kreplay/var
          name: kreplay-spool
      - command:
        - python3
        - -I
        - -S
        - /kreplay/tap
        - prepare
        image: registry.example/ledger:41
        name: kreplay-prepare
        resources:
          requests:
            cpu: 20m
            memory: 96Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        volumeMounts:
        - mountPath: /kreplay/tap
          name: kreplay-tap
        workingDir: /
      - args:
        - sidecar
        - --spool=/kreplay/var/spool
        - --start-anyway
        env:
        - name: KREPLAY_LINGER
          value: "25"
        - name: KREPLAY_METRICS
          value: '[::]:9847'
        - name: KREPLAY_SERVICE
          value: ledger
        envFrom:
        - configMapRef:
            name: kreplay
        - secretRef:
            name: kreplay
            optional: true
        image: registry.example/kreplay:0.1.0
        name: kreplay-sidecar
        ports:
        - containerPort: 9847
          name: kreplay-metrics
        resources:
          requests:
            cpu: 20m
            memory: 96Mi
        restartPolicy: Always
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /kreplay/var
          name: kreplay-spool
      volumes:
      - emptyDir: {}
        name: kreplay-tap
      - emptyDir: {}
        name: kreplay-spool

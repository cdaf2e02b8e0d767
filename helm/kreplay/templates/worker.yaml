{{- $hosts := list }}
{{- $scratch := list "tap" "tmp" }}
{{- range $name, $_ := .Values.builds }}
  {{- $hosts = append $hosts (print "host-" $name) }}
  {{- $scratch = concat $scratch (list (print "socket-" $name) (print "tmp-" $name)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kreplay.metadata" (list . "worker") | nindent 2 }}
  annotations:
    # `kreplay job` copies this pod. The number says which layout of containers, volumes and labels it will find.
    kreplay/job-template: "1"
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels:
      {{- include "kreplay.selector" (list . "worker") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kreplay.labels" (list . "worker") | nindent 8 }}
        {{- with .Values.worker.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        kubectl.kubernetes.io/default-container: kreplay-worker
        # The identity webhooks of EKS and AKS would give every container a token.
        eks.amazonaws.com/skip-containers: {{ join "," $hosts }}
        azure.workload.identity/skip-containers: {{ join ";" $hosts }}
        {{- include "kreplay.redisChecksum" . | nindent 8 }}
        {{- include "kreplay.evictable" (list .Values.worker.podAnnotations $scratch) | nindent 8 }}
    spec:
      {{- include "kreplay.pod" . | nindent 6 }}
      initContainers:
        - name: kreplay-tap
          {{- include "kreplay.container" . | nindent 10 }}
          args: [tap, /kreplay/tap]
          volumeMounts:
            - {name: tap, mountPath: /kreplay/tap}
      containers:
        {{- /* Hosts first: the kubelet pulls and starts in this order, and the worker waits for their agents. */}}
        {{- range $name, $build := .Values.builds }}
        - name: host-{{ $name }}
          image: {{ quote $build.image }}
          imagePullPolicy: {{ $build.imagePullPolicy | default "IfNotPresent" }}
          {{- with $build.workingDir }}
          workingDir: {{ quote . }}
          {{- end }}
          command: [{{ $build.python | default "python3" | quote }}, -I, -S, /kreplay/tap, agent]
          args:
            - --socket=/kreplay/host/socket
            - {{ print "--image=" $build.image | quote }}
            {{- range $variable, $value := $build.env }}
            - {{ print "--env=" $variable "=" (include "kreplay.text" $value) | quote }}
            {{- end }}
            - --
            {{- toYaml $build.command | nindent 12 }}
          securityContext: {{ mergeOverwrite (deepCopy $.Values.containerSecurityContext) ($build.securityContext | default dict) | toJson }}
          resources: {{ $build.resources | default $.Values.hostResources | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tap, mountPath: /kreplay/tap, readOnly: true}
            - {name: socket-{{ $name }}, mountPath: /kreplay/host}
            - {name: tmp-{{ $name }}, mountPath: /tmp}
        {{- end }}
        - name: kreplay-worker
          {{- include "kreplay.container" . | nindent 10 }}
          args:
            - worker
            - --start-anyway
            - --metrics=[::]:9847
            {{- range $name, $_ := .Values.builds }}
            - --build={{ $name }}=agent:/kreplay/hosts/{{ $name }}/socket
            {{- end }}
          {{- include "kreplay.settings" (list . "worker") | nindent 10 }}
          ports:
            - {name: kreplay-metrics, containerPort: 9847}
          # The port opens once every agent has answered. No probe depends on Redis, the store or the broker.
          startupProbe:
            httpGet: {path: /metrics, port: kreplay-metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /metrics, port: kreplay-metrics}
            periodSeconds: 30
            timeoutSeconds: 20
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $_ := .Values.builds }}
            - {name: socket-{{ $name }}, mountPath: /kreplay/hosts/{{ $name }}, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tap, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- range $name, $_ := .Values.builds }}
        - {name: socket-{{ $name }}, emptyDir: {}}
        - {name: tmp-{{ $name }}, emptyDir: {}}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}

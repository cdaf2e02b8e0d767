{{- if .Values.redis.enabled }}
{{- $secret := include "kreplay.redisSecret" . }}
{{- if not .Values.redis.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kreplay.metadata" (list . "redis") | nindent 2 }}
data: {{ include "kreplay.redisPasswords" . }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kreplay.metadata" (list . "redis") | nindent 2 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "kreplay.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kreplay.labels" (list . "redis") | nindent 8 }}
      annotations: { {{- include "kreplay.redisChecksum" . -}} }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server, --save, "", --protected-mode, "no"]
          {{- /* Sidecars are the default user, which can read no record. Those of 0.1.0 check Redis with SCARD. */}}
          {{- $sidecars := "~kreplay:* +set +sadd +srem +xadd +expire +xlen +xtrim +del +scard +ping" }}
          {{- $worker := "~kreplay:* +set +get +smembers +srem +expire +xrange +xrevrange +ping +info" }}
          {{- $login := .Values.redis.requireSidecarPassword | default false | ternary ">$(SIDECAR_PASSWORD)" "nopass" }}
          args:
            {{- list "--maxmemory" .Values.redis.maxMemory "--maxmemory-policy" "volatile-lru" | toYaml | nindent 12 }}
            {{- print "--user default reset on " $login " " $sidecars | splitList " " | toYaml | nindent 12 }}
            {{- print "--user worker reset on >$(WORKER_PASSWORD) " $worker | splitList " " | toYaml | nindent 12 }}
          env:
            - {name: SIDECAR_PASSWORD, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: sidecar-password}}}
            - {name: WORKER_PASSWORD, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: worker-password}}}
          securityContext: {{ toJson .Values.containerSecurityContext }}
          resources: {{ toJson .Values.redis.resources }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 3
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kreplay.metadata" (list . "redis") | nindent 2 }}
spec:
  selector:
    {{- include "kreplay.selector" (list . "redis") | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}

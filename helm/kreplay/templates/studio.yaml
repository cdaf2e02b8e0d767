{{- if .Values.studio.enabled }}
{{- $name := print (include "kreplay.name" .) "-studio" }}
{{- $service := print $name "." .Release.Namespace }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kreplay.metadata" (list . "studio") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kreplay.selector" (list . "studio") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kreplay.labels" (list . "studio") | nindent 8 }}
        {{- with .Values.worker.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        {{- include "kreplay.evictable" (list .Values.worker.podAnnotations (list "tmp")) | nindent 8 }}
    spec:
      {{- include "kreplay.pod" . | nindent 6 }}
      containers:
        - name: kreplay-studio
          {{- include "kreplay.container" . | nindent 10 }}
          args:
            - serve
            - --start-anyway
            - --listen=[::]:8470
            - --tokens=/kreplay/studio/tokens
            {{- range list $name $service (print $service ".svc") (print $service ".svc.cluster.local") .Values.studio.url | compact }}
            - {{ print "--host=" . | quote }}
            {{- end }}
          {{- include "kreplay.settings" (list . "studio") | nindent 10 }}
          ports:
            - {name: http, containerPort: 8470}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: studio-tokens, mountPath: /kreplay/studio, readOnly: true}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: studio-tokens
          secret:
            secretName: {{ required "studio.enabled needs studio.tokensSecret" .Values.studio.tokensSecret | quote }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kreplay.metadata" (list . "studio") | nindent 2 }}
spec:
  selector:
    {{- include "kreplay.selector" (list . "studio") | nindent 4 }}
  ports:
    - {name: http, port: 8470, targetPort: http}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kreplay.metadata" (list . "studio") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kreplay.selector" (list . "studio") | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: 8470}]
      from: {{ toJson .Values.studio.from }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  {{- end }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kreplay.metadata" (list . "worker") | nindent 2 }}
spec:
  # The worker, and the Jobs that `kreplay job` makes of it.
  podSelector:
    matchLabels:
      app.kubernetes.io/name: kreplay
      app.kubernetes.io/instance: {{ quote .Release.Name }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [worker, job]}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: 9847}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if $.Values.redis.enabled }}
    - ports: [{port: 6379}]
      to:
        - podSelector:
            matchLabels:
              {{- include "kreplay.selector" (list $ "redis") | nindent 14 }}
    {{- end }}
  {{- end }}
{{- if .Values.redis.enabled }}
---
# The bundled Redis holds recorded messages, so it takes recorded pods of this namespace only.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kreplay.metadata" (list . "redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kreplay.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels: {kreplay/recorded: "true"}
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: kreplay
              app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}
{{- end }}

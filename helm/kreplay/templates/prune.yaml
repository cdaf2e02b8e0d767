{{- with .Values.prune }}
{{- if or .olderThan .maxSize }}
apiVersion: batch/v1
kind: CronJob
metadata:
  # A CronJob's name has at most 52 characters.
  name: {{ include "kreplay.name" $ | trunc 46 | trimSuffix "-" }}-prune
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "kreplay.labels" (list $ "prune") | nindent 4 }}
spec:
  schedule: {{ quote .schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 7200
      template:
        metadata:
          labels:
            {{- include "kreplay.labels" (list $ "prune") | nindent 12 }}
            {{- with $.Values.worker.podLabels }}{{ toYaml . | nindent 12 }}{{ end }}
          annotations: {{ toJson $.Values.worker.podAnnotations }}
        spec:
          {{- include "kreplay.pod" $ | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: prune
              {{- include "kreplay.container" $ | nindent 14 }}
              args:
                - prune
                {{- with .olderThan }}
                - {{ print "--older-than=" . | quote }}
                {{- end }}
                {{- with .maxSize }}
                - {{ print "--max-size=" . | quote }}
                {{- end }}
                {{- if .dryRun }}
                - --dry-run
                {{- end }}
              {{- include "kreplay.settings" (list $ "prune") | nindent 14 }}
              volumeMounts: {{ toJson $.Values.volumeMounts }}
          volumes: {{ toJson $.Values.volumes }}
{{- end }}
{{- end }}

# With the worker's own settings and identity: do the store, Redis and the broker answer?
apiVersion: v1
kind: Pod
metadata:
  {{- include "kreplay.metadata" (list . "check") | nindent 2 }}
    {{- with .Values.worker.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
    {{- with .Values.worker.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- include "kreplay.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "kreplay.container" . | nindent 6 }}
      args: [worker, --check]
      {{- include "kreplay.settings" (list . "check") | nindent 6 }}
      volumeMounts: {{ toJson .Values.volumeMounts }}
  volumes: {{ toJson .Values.volumes }}

{{/* Short enough to take a suffix. */}}
{{- define "kreplay.name" -}}
{{- contains "kreplay" .Release.Name | ternary .Release.Name (print .Release.Name "-kreplay") | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes (list ROOT COMPONENT), as the next two do. */}}
{{- define "kreplay.selector" -}}
app.kubernetes.io/name: kreplay
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "kreplay.labels" -}}
{{- $root := first . -}}
{{ include "kreplay.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* It ends in the labels, so that more can follow. */}}
{{- define "kreplay.metadata" -}}
name: {{ include "kreplay.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "kreplay.labels" . | nindent 2 }}
{{- end -}}

{{- define "kreplay.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (print (include "kreplay.name" .) "-worker") "default") -}}
{{- end -}}

{{- define "kreplay.journal" -}}
{{- if and .Values.redis.enabled .Values.journal.url -}}
{{- fail "journal.url and redis.enabled are both set; keep one" -}}
{{- else if .Values.redis.enabled -}}
redis://{{ include "kreplay.name" . }}-redis.{{ .Release.Namespace }}.svc:6379/0
{{- else -}}
{{- .Values.journal.url -}}
{{- end -}}
{{- end -}}

{{/* A scalar as text. Helm would print 2000000 as 2e+06. */}}
{{- define "kreplay.text" -}}
{{- kindIs "string" . | ternary . (toJson .) -}}
{{- end -}}

{{- define "kreplay.pod" -}}
serviceAccountName: {{ include "kreplay.serviceAccount" . | quote }}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.worker.nodeSelector }}
tolerations: {{ toJson .Values.worker.tolerations }}
affinity: {{ toJson .Values.worker.affinity }}
{{- end -}}

{{/*
Takes (list ANNOTATIONS VOLUMES), and returns the annotations with those volumes marked as safe to lose. The cluster
autoscaler does not otherwise drain a node whose pod has an emptyDir.
*/}}
{{- define "kreplay.evictable" -}}
{{- $key := "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" -}}
{{- $given := first . | default dict -}}
{{- set (deepCopy $given) $key (prepend (last .) (get $given $key) | compact | join ",") | toYaml -}}
{{- end -}}

{{/* What every container of kreplay's image has. */}}
{{- define "kreplay.container" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{ toJson .Values.containerSecurityContext }}
resources: {{ toJson .Values.worker.resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* The Secret with the bundled Redis's passwords. */}}
{{- define "kreplay.redisSecret" -}}
{{- .Values.redis.existingSecret | default (print (include "kreplay.name" .) "-redis") -}}
{{- end -}}

{{/*
The data of the generated Secret: what the cluster already has, or else new passwords. They are kept in .Values,
so that every template of one rendering sees the same.
*/}}
{{- define "kreplay.redisPasswords" -}}
{{- if not .Values.redis.generated -}}
  {{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "kreplay.redisSecret" .)).data | default dict -}}
  {{- $data := dict -}}
  {{- range list "sidecar-password" "worker-password" -}}
    {{- $_ := set $data . (get $stored . | default (randAlphaNum 32 | b64enc)) -}}
  {{- end -}}
  {{- $_ := set .Values.redis "generated" $data -}}
{{- end -}}
{{- toJson .Values.redis.generated -}}
{{- end -}}

{{/* A pod annotation. If the passwords ever change, Redis and the worker restart together. */}}
{{- define "kreplay.redisChecksum" -}}
{{- if and .Values.redis.enabled (not .Values.redis.existingSecret) -}}
checksum/redis-passwords: {{ include "kreplay.redisPasswords" . | sha256sum | quote }}
{{- end -}}
{{- end -}}

{{/*
As variables, so that commands run with `kubectl exec` have them too. Takes (list ROOT COMPONENT): only the worker,
and the test of its settings, get Redis's password and the webhook's URL.
*/}}
{{- define "kreplay.settings" -}}
{{- $isWorker := has (last .) (list "worker" "check") -}}
{{- with first . -}}
{{- $secrets := dict -}}
{{- with .Values.encryption.existingSecret -}}
  {{- $_ := set $secrets "KREPLAY_ENCRYPTION_KEYS" (dict "name" . "key" "encryption-keys") -}}
{{- end -}}
{{- $env := dict "KREPLAY_STORE" .Values.store.url "KREPLAY_BOOTSTRAP" .Values.kafka.bootstrap -}}
{{- $_ := merge $env (dict "KREPLAY_GROUP" .Values.worker.group "KREPLAY_RESULT_FORMAT" .Values.worker.resultFormat) -}}
{{- with include "kreplay.journal" . }}{{ $_ := set $env "KREPLAY_JOURNAL" . }}{{ end -}}
{{- if and $isWorker .Values.redis.enabled -}}
  {{- $_ := set $env "KREPLAY_JOURNAL" (replace "://" "://worker@" $env.KREPLAY_JOURNAL) -}}
  {{- $_ := set $secrets "KREPLAY_JOURNAL_PASSWORD" (dict "name" (include "kreplay.redisSecret" .) "key" "worker-password") -}}
{{- end -}}
{{- if and $isWorker (.Values.webhook).existingSecret -}}
  {{- $_ := set $secrets "KREPLAY_WEBHOOK_URL" (dict "name" .Values.webhook.existingSecret "key" "webhook-url") -}}
  {{- $_ := set $env "KREPLAY_WEBHOOK_FORMAT" (.Values.webhook.format | default "json") -}}
{{- end -}}
{{- if and $isWorker .Values.studio.url }}{{ $_ := set $env "KREPLAY_STUDIO_URL" .Values.studio.url }}{{ end -}}
{{- range $name, $value := .Values.kafka.options }}
{{- $_ := set $env (print "KREPLAY_KAFKA_" ($name | replace "." "_" | upper)) $value }}
{{- end -}}
{{- range $name, $value := .Values.env }}{{ $_ := set $env $name $value }}{{ end -}}
env:
  {{- range $name, $value := $env }}
  - {name: {{ quote $name }}, value: {{ include "kreplay.text" $value | quote }}}
  {{- end }}
  {{- range $name, $reference := $secrets }}
  - {name: {{ $name }}, valueFrom: {secretKeyRef: {{ toJson $reference }}}}
  {{- end }}
{{- with .Values.existingSecrets }}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
{{- end -}}

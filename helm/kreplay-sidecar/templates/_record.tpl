{{/*
Takes a pod template (metadata and spec) as YAML, and returns it with the tap and the sidecar added:

  template:
    {{- include "kreplay.record" (dict "root" $ "pod" (include "ledger.pod" $)) | nindent 4 }}
*/}}
{{- define "kreplay.record" -}}
{{- $values := required "kreplay.record finds no values under `kreplay`; give the dependency `alias: kreplay`" .root.Values.kreplay -}}
{{- $pod := fromYaml .pod -}}
{{- if not (dig "spec" "containers" nil $pod) -}}
  {{- fail (print "kreplay.record needs a pod template with spec.containers. " ($pod.Error | default "")) -}}
{{- end -}}
{{- if $values.enabled -}}
  {{- $spec := $pod.spec -}}
  {{- $service := dict -}}
  {{- range $spec.containers -}}
    {{- if eq .name ($values.container | default (first $spec.containers).name) }}{{ $service = . }}{{ end -}}
    {{- range .ports -}}
      {{- if eq (int .containerPort) (int $values.metricsPort) -}}
        {{- fail "kreplay.metricsPort is a port that the pod already uses" -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if not $service }}{{ fail (printf "kreplay.container: the pod has no container %q" $values.container) }}{{ end -}}
  {{- $given := dict "values" $values "service" $service "name" ($values.service | default $service.name) "spec" $spec -}}
  {{- $added := include "kreplay.record.containers" $given | fromYaml -}}

  {{- $_ := set $service "env" (include "kreplay.record.env" $given | fromJsonArray) -}}
  {{- $_ := set $service "volumeMounts" (concat ($service.volumeMounts | default list) $added.mounts) -}}
  {{- $_ := set $spec "volumes" (concat ($spec.volumes | default list) $added.volumes) -}}
  {{- $init := concat ($spec.initContainers | default list) $added.init -}}
  {{- $recent := semverCompare ">=1.29.0-0" .root.Capabilities.KubeVersion.Version -}}
  {{- if or (eq (toString $values.native) "true") (and (eq (toString $values.native) "auto") $recent) -}}
    {{- $init = append $init (set $added.sidecar "restartPolicy" "Always") -}}
  {{- else -}}
    {{- $_ := set $spec "containers" (append $spec.containers $added.sidecar) -}}
  {{- end -}}
  {{- $_ := set $spec "initContainers" $init -}}
  {{- $metadata := $pod.metadata | default dict -}}
  {{- $annotations := $metadata.annotations | default dict -}}
  {{- with $values.redaction.rules }}{{ $_ := set $annotations "kreplay/redact" (toToml .) }}{{ end -}}
  {{- /* Or the cluster autoscaler would not drain the node. The pod's own emptyDirs count as they did before. */ -}}
  {{- $evictable := "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" -}}
  {{- $_ := set $annotations $evictable (list (get $annotations $evictable) "kreplay-tap" "kreplay-spool" | compact | join ",") -}}
  {{- $_ := set $metadata "annotations" $annotations -}}
  {{- $_ := set $pod "metadata" (set $metadata "labels" (set ($metadata.labels | default dict) "kreplay/recorded" "true")) -}}
{{- end -}}
{{- toYaml $pod -}}
{{- end -}}

{{/* The service's variables and the tap's. Its own win, except that the tap goes first on its PYTHONPATH. */}}
{{- define "kreplay.record.env" -}}
{{- $tap := dict "KREPLAY_SPOOL" "/kreplay/var/spool" "KREPLAY_SERVICE" .name -}}
{{- with .values.window }}{{ $_ := set $tap "KREPLAY_WINDOW" (toJson .) }}{{ end -}}
{{- with .values.hangAfter }}{{ $_ := set $tap "KREPLAY_HANG_AFTER" (toJson .) }}{{ end -}}
{{- with .values.boundaries }}{{ $_ := set $tap "KREPLAY_BOUNDARY" (join " " .) }}{{ end -}}
{{- with .values.deadLetter }}{{ $_ := set $tap "KREPLAY_DEAD_LETTER" (join " " .) }}{{ end -}}
{{- with .values.packages }}{{ $_ := set $tap "KREPLAY_PACKAGE" (join " " .) }}{{ end -}}
{{- $env := list -}}
{{- range .service.env -}}
  {{- $_ := unset $tap .name -}}
  {{- if ne .name "PYTHONPATH" -}}
    {{- $env = append $env . -}}
  {{- else if .valueFrom -}}
    {{- $env = append $env (dict "name" "KREPLAY_OWN_PYTHONPATH" "valueFrom" .valueFrom) -}}
    {{- $env = append $env (dict "name" "PYTHONPATH" "value" "/kreplay/tap/boot:$(KREPLAY_OWN_PYTHONPATH)") -}}
  {{- else -}}
    {{- $env = append $env (dict "name" "PYTHONPATH" "value" (list "/kreplay/tap/boot" .value | compact | join ":")) -}}
  {{- end -}}
{{- end -}}
{{- /* Kubernetes expands this from envFrom. Failing that, the tap expands it from the image. */ -}}
{{- $_ := set $tap "PYTHONPATH" "/kreplay/tap/boot:$(PYTHONPATH)" -}}
{{- range $env }}{{ $_ := unset $tap .name }}{{ end -}}
{{- range $name, $value := $tap }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end -}}
{{- toJson $env -}}
{{- end -}}

{{- define "kreplay.record.containers" -}}
{{- $values := .values -}}
{{- $image := print $values.image.repository ":" $values.image.tag -}}
{{- $env := dict "KREPLAY_STORE" $values.store.url "KREPLAY_SERVICE" .name "KREPLAY_METRICS" (printf "[::]:%d" (int $values.metricsPort)) -}}
{{- $_ := set $env "KREPLAY_LINGER" (sub (dig "terminationGracePeriodSeconds" 30 .spec) 5 | max 0 | min 3600) -}}
{{- with $values.kafka.bootstrap }}{{ $_ := set $env "KREPLAY_BOOTSTRAP" . }}{{ end -}}
{{- with $values.journal.url }}{{ $_ := set $env "KREPLAY_JOURNAL" . }}{{ end -}}
{{- with $values.archive.duration -}}
  {{- $_ := merge $env (dict "KREPLAY_ARCHIVE" . "KREPLAY_ARCHIVE_SIZE" $values.archive.size "KREPLAY_ARCHIVE_SAMPLE" $values.archive.sample) -}}
{{- end -}}
{{- range $name, $value := $values.kafka.options }}
{{- $_ := set $env (print "KREPLAY_KAFKA_" ($name | replace "." "_" | upper)) $value }}
{{- end -}}
{{- $references := dict -}}
{{- with $values.journal.existingSecret -}}
  {{- $_ := set $references "KREPLAY_JOURNAL_PASSWORD" (dict "name" . "key" "sidecar-password") -}}
{{- end -}}
{{- with ($values.webhook).existingSecret -}}
  {{- $_ := set $references "KREPLAY_WEBHOOK_URL" (dict "name" . "key" "webhook-url") -}}
  {{- $_ := set $env "KREPLAY_WEBHOOK_FORMAT" ($values.webhook.format | default "json") -}}
  {{- with $values.webhook.studioUrl }}{{ $_ := set $env "KREPLAY_STUDIO_URL" . }}{{ end -}}
{{- end -}}
{{- /* Files, not variables: a missing Secret must neither hold up the pod nor switch encryption off. */ -}}
{{- $files := list -}}
{{- $secrets := dict -}}
{{- if $values.redaction.rules -}}
  {{- $rules := dict "path" "rules.toml" "fieldRef" (dict "fieldPath" "metadata.annotations['kreplay/redact']") -}}
  {{- $files = append $files (dict "downwardAPI" (dict "items" (list $rules))) -}}
  {{- $_ := set $secrets "redaction-key" (required "kreplay.redaction.rules need an existingSecret" $values.redaction.existingSecret) -}}
  {{- $_ := merge $env (dict "KREPLAY_REDACT" "/kreplay/privacy/rules.toml" "KREPLAY_REDACTION_KEY_FILE" "/kreplay/privacy/redaction-key") -}}
{{- end -}}
{{- with $values.encryption.existingSecret -}}
  {{- $_ := set $secrets "encryption-keys" . -}}
  {{- $_ := set $env "KREPLAY_ENCRYPTION_KEYS_FILE" "/kreplay/privacy/encryption-keys" -}}
{{- end -}}
{{- range $key, $name := $secrets -}}
  {{- $files = append $files (dict "secret" (dict "name" $name "optional" true "items" (list (dict "key" $key "path" $key)))) -}}
{{- end -}}
{{- $mounts := $values.volumeMounts -}}
{{- if $files }}{{ $mounts = append $mounts (dict "name" "kreplay-privacy" "mountPath" "/kreplay/privacy" "readOnly" true) }}{{ end -}}
{{- range $name, $value := $values.env }}{{ $_ := set $env $name $value }}{{ end -}}
volumes:
  - {name: kreplay-tap, emptyDir: {}}
  - {name: kreplay-spool, emptyDir: {{ toJson $values.spool }}}
  {{- with $files }}
  - {name: kreplay-privacy, projected: {sources: {{ toJson . }}}}
  {{- end }}
mounts:
  - {name: kreplay-tap, mountPath: /kreplay/tap, readOnly: true}
  - {name: kreplay-spool, mountPath: /kreplay/var}
init:
  - name: kreplay-tap
    image: {{ quote $image }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    args: [tap, /kreplay/tap, --spool=/kreplay/var/spool]
    securityContext: {{ toJson $values.securityContext }}
    resources: {{ toJson $values.resources }}
    volumeMounts:
      - {name: kreplay-tap, mountPath: /kreplay/tap}
      - {name: kreplay-spool, mountPath: /kreplay/var}
  # In the service's image: notes the image's PYTHONPATH, and compiles the tap for its Python.
  - name: kreplay-prepare
    image: {{ quote .service.image }}
    {{- with .service.imagePullPolicy }}
    imagePullPolicy: {{ . }}
    {{- end }}
    command: [{{ quote $values.python }}, -I, -S, /kreplay/tap, prepare]
    workingDir: /
    securityContext: {{ toJson $values.securityContext }}
    resources: {{ toJson $values.resources }}
    volumeMounts:
      - {name: kreplay-tap, mountPath: /kreplay/tap}
# It has no probes: a startup probe would delay the service, and the others count towards the pod's readiness.
sidecar:
  name: kreplay-sidecar
  image: {{ quote $image }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  args: [sidecar, --spool=/kreplay/var/spool, --start-anyway]
  env:
    {{- range $name, $value := $env }}
    - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
    {{- end }}
    {{- range $name, $reference := $references }}
    - {name: {{ $name }}, valueFrom: {secretKeyRef: {{ set $reference "optional" true | toJson }}}}
    {{- end }}
  {{- with $values.existingSecrets }}
  envFrom:
    {{- range . }}
    - secretRef: {name: {{ quote . }}, optional: true}
    {{- end }}
  {{- end }}
  ports:
    - {name: kreplay-metrics, containerPort: {{ int $values.metricsPort }}}
  securityContext: {{ toJson $values.securityContext }}
  resources: {{ toJson $values.resources }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts: {{ prepend $mounts (dict "name" "kreplay-spool" "mountPath" "/kreplay/var") | toJson }}
{{- end -}}

# Sources for the replacements. It is left out of the output.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kreplay-constants
  annotations: {config.kubernetes.io/local-config: "true"}
data:
  boot: /kreplay/tap/boot
  spool: /kreplay/var/spool
  volumes: kreplay-tap,kreplay-spool
  inherited: $(PYTHONPATH) # Kubernetes expands it from envFrom, or else the tap does from the image

# Adds the tap and a native sidecar to the one Deployment, StatefulSet or DaemonSet of the kustomization that
# lists this component, and records its first container. ../example shows what that kustomization must give.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [constants.yaml]
patches:
  - {path: pod.yaml, target: {group: apps}}

# A patch would have to know the container's name, and would overwrite its PYTHONPATH.
replacements:
  - source: {group: apps, fieldPath: spec.template.spec.containers.0.image}
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.initContainers.[name=kreplay-prepare].image"]
  - source: {group: apps, fieldPath: metadata.name}
    targets:
      - select: {group: apps}
        fieldPaths:
          - spec.template.spec.containers.0.env.[name=KREPLAY_SERVICE].value
          - spec.template.spec.initContainers.[name=kreplay-sidecar].env.[name=KREPLAY_SERVICE].value
        options: {create: true}
  - source: {name: kreplay-constants, fieldPath: data.boot}
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=PYTHONPATH].value"]
        options: {create: true, delimiter: ":", index: -1} # before the pod's own value
  - source: {name: kreplay-constants, fieldPath: data.inherited}
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=PYTHONPATH].value"]
        options: {delimiter: ":", index: 1000} # after it
  - source: {name: kreplay-constants, fieldPath: data.spool}
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=KREPLAY_SPOOL].value"]
        options: {create: true}
  - source: {group: apps, fieldPath: "spec.template.spec.initContainers.[name=kreplay-tap].volumeMounts.0.mountPath"}
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.containers.0.volumeMounts.[name=kreplay-tap].mountPath"]
        options: {create: true}
  - source: {group: apps, fieldPath: "spec.template.spec.initContainers.[name=kreplay-tap].volumeMounts.1.mountPath"}
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.containers.0.volumeMounts.[name=kreplay-spool].mountPath"]
        options: {create: true}
  # Or the cluster autoscaler would not drain the node. It goes before any volumes that the pod already names there.
  - source: {name: kreplay-constants, fieldPath: data.volumes}
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.metadata.annotations.[cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes]"]
        options: {create: true, delimiter: ",", index: -1}

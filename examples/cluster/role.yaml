# All that Swage needs in a namespace: kubectl apply -n <namespace> -f role.yaml, then bind it to the user.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: swage
rules:
  # Tasks. Server-side apply needs both create and patch.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, deletecollection]
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To fit pods to the namespace: its range of user ids on OpenShift, and its LimitRanges. This shows no other namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  # Services.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # To hand a warm pod to another task, and in watch mode to restart a service's program in its pod. Without it, each
  # costs a new pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, patch, delete, deletecollection]
  # Volumes, a service's files, and outputs with `export: false`.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, create, patch, delete, deletecollection]
  # `network` limits.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, patch, deletecollection]
  # `secrets`, and single files that are mounted outside the project. Swage never reads a Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, deletecollection]
  # `ingresses` and `httpRoutes`.
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [create, patch, deletecollection]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [create, patch, deletecollection]
  # `manifests` and `helm`: the inventory. A release also needs get, create, patch and delete on each kind that it has.
  # With list and watch on those too, the editor sees drift at once.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]

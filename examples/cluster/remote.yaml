# For remote runs, beside role.yaml: kubectl apply -n <namespace> -f role.yaml -f remote.yaml
# Then bind the Role swage to developers, and swage-viewer to those who only follow.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: swage-worker
automountServiceAccountToken: false
---
# A worker may do what a developer may, and no more.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: swage-worker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: swage
subjects:
  - kind: ServiceAccount
    name: swage-worker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: swage-viewer
rules:
  # Records and logs.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  # Whether a run still has its worker.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]

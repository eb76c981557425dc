# Lets the API server call kubelets, for logs, exec and port-forward.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: skerry:apiserver-kubelet
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kubelet-api-admin
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:apiserver
---
# What kube-proxy, flannel and DNS read. They share the kubelet's identity, so whatever a node
# writes is still held to its own Node and pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skerry:node
rules:
  - apiGroups: [""]
    resources: [nodes, services, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: skerry:node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: skerry:node
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: skerry:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: skerry:node
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [coredns-custom]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: skerry:node
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: skerry:node
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: skerry:nodes

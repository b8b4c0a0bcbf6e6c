apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-node
{{- if .Values.node.followCordon }}
{{- $name := printf "%s-%s-node" .Release.Namespace .Release.Name }}
---
# A node reads its own Node, to learn that it is being drained. RBAC cannot say "its own".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-node, namespace: {{ .Release.Namespace }}}
{{- end }}

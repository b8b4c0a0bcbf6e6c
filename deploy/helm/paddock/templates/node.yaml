{{- $labels := include "paddock.labels" (list . "node") -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0} # one daemon has a node's folder at a time
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/settings: {{ include "paddock.settings" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}-node
      automountServiceAccountToken: {{ .Values.node.followCordon }}
      enableServiceLinks: false # a Service named paddock would set PADDOCK_ variables
      terminationGracePeriodSeconds: {{ .Values.node.drainSeconds }}
      priorityClassName: {{ .Values.node.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      containers:
        - {{ include "paddock.container" . | indent 10 | trim }}
          env:
            - {name: PADDOCK_ROLE, value: node}
            - {name: PADDOCK_MEMBER_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- include "paddock.env" . | nindent 12 }}
            - {name: PADDOCK_BUCKET_ACCESS_KEY, valueFrom: {secretKeyRef: {name: {{ include "paddock.secret" . }}, key: bucket-access-key}}}
            - {name: PADDOCK_BUCKET_SECRET_KEY, valueFrom: {secretKeyRef: {name: {{ include "paddock.secret" . }}, key: bucket-secret-key}}}
            {{- if .Values.bucket.encrypt }}
            - {name: PADDOCK_BUCKET_ENCRYPTION_KEY, value: /etc/paddock-secret/bucket-encryption-key}
            {{- end }}
          {{- include "paddock.probes" "HTTPS" | nindent 10 }}
          resources: {{ toJson .Values.node.resources }}
          # For each sandbox's namespaces, mounts and cgroup. It shares no namespace with the host.
          securityContext: {privileged: true}
          volumeMounts:
            - {name: state, mountPath: /var/lib/paddock}
            - {name: settings, mountPath: /etc/paddock, readOnly: true}
            - {name: secret, mountPath: /etc/paddock-secret, readOnly: true}
      volumes:
        - {name: state, hostPath: {path: {{ printf "%s/%s/%s" .Values.node.hostPath .Release.Namespace .Release.Name | quote }}, type: DirectoryOrCreate}}
        - {name: settings, configMap: {name: {{ .Release.Name }}-settings}}
        - name: secret
          secret:
            secretName: {{ include "paddock.secret" . }}
            defaultMode: 0400
            items:
              - {key: cluster-secret, path: cluster-secret}
              {{- if .Values.bucket.encrypt }}
              - {key: bucket-encryption-key, path: bucket-encryption-key}
              {{- end }}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-node
spec:
  podSelector:
    matchLabels: {{- $labels | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7233}]
      from:
        - podSelector:
            matchLabels: {{- include "paddock.labels" (list . "api") | nindent 14 }}
    {{- if .Values.metrics }}
    - ports: [{port: 9090}]
    {{- end }}
{{- end }}

{{- $labels := include "paddock.labels" (list . "api") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.api.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/settings: {{ include "paddock.settings" . | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named paddock would set PADDOCK_ variables
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.api.nodeSelector }}
      tolerations: {{ toJson .Values.api.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - {{ include "paddock.container" . | indent 10 | trim }}
          env:
            - {name: PADDOCK_ROLE, value: replica}
            {{- include "paddock.env" . | nindent 12 }}
            {{- if .Values.api.tlsSecret }}
            - {name: PADDOCK_TLS_CERT, value: /etc/paddock-tls/tls.crt}
            - {name: PADDOCK_TLS_KEY, value: /etc/paddock-tls/tls.key}
            {{- end }}
          {{- include "paddock.probes" (empty .Values.api.tlsSecret | ternary "HTTP" "HTTPS") | nindent 10 }}
          lifecycle:
            preStop: {sleep: {seconds: 5}} # until the Service has stopped sending to it
          resources: {{ toJson .Values.api.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /var/lib}
            - {name: settings, mountPath: /etc/paddock, readOnly: true}
            - {name: secret, mountPath: /etc/paddock-secret, readOnly: true}
            {{- if .Values.api.tlsSecret }}
            - {name: tls, mountPath: /etc/paddock-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: settings, configMap: {name: {{ .Release.Name }}-settings}}
        - name: secret
          secret:
            secretName: {{ include "paddock.secret" . }}
            defaultMode: 0440
            items: [{key: cluster-secret, path: cluster-secret}]
        {{- if .Values.api.tlsSecret }}
        - {name: tls, secret: {secretName: {{ .Values.api.tlsSecret }}, defaultMode: 0440}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- $labels | nindent 4 }}
  annotations: {{ toJson .Values.api.service.annotations }}
spec:
  type: {{ .Values.api.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.api.service.port }}, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}

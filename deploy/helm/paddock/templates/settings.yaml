apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
data:
  daemon.toml: |
    {{- include "paddock.settings" . | trim | nindent 4 }}

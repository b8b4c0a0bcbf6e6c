{{/* The labels that select one role's pods. Takes (list $ ROLE). */}}
{{- define "paddock.labels" -}}
app.kubernetes.io/name: paddock
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "paddock.secret" -}}
{{ required "Set secret to the name of a Secret with the keys cluster-secret and database." .Values.secret }}
{{- end }}

{{/* daemon.toml, which both roles read. JSON's strings and lists are TOML's too. */}}
{{- define "paddock.settings" -}}
{{- $all := deepCopy .Values.settings -}}
{{- $_ := set $all "url" (required "Set url to the address by which SDKs will reach Paddock." .Values.url) -}}
{{- $_ = set $all "domain" .Values.domain -}}
{{- $_ = set $all "bucket" (required "Set bucket.url to s3://NAME." .Values.bucket.url) -}}
{{- $_ = set $all "bucket-endpoint" .Values.bucket.endpoint -}}
{{- $_ = set $all "bucket-region" .Values.bucket.region -}}
{{- $denied := get $all "deny-egress" | default list -}}
{{- $denied = kindIs "string" $denied | ternary (list $denied) $denied -}}
{{- $_ = set $all "deny-egress" (concat $denied (list "*.cluster.local") .Values.clusterNetworks) -}}
{{- range $key, $value := $all }}
{{- if ne (toString $value) "" }}
{{ $key }} = {{ kindIs "slice" $value | ternary $value (toString $value) | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the containers of both roles have alike. */}}
{{- define "paddock.container" -}}
name: paddock
image: {{ required "Set image to where you have pushed the result of `make image`." .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
ports:
  - {name: api, containerPort: 7233}
  {{- if .Values.metrics }}
  - {name: metrics, containerPort: 9090}
  {{- end }}
{{- end }}

{{- define "paddock.env" -}}
- {name: PADDOCK_LISTEN, value: ":7233"}
- {name: PADDOCK_ADVERTISE, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: PADDOCK_CLUSTER_SECRET, value: /etc/paddock-secret/cluster-secret}
- {name: PADDOCK_DATABASE, valueFrom: {secretKeyRef: {name: {{ include "paddock.secret" . }}, key: database}}}
{{- if .Values.metrics }}
- {name: PADDOCK_METRICS_LISTEN, value: ":9090"}
{{- end }}
{{- end }}

{{/* Neither probe depends on the database, whose outage must restart nothing. Takes a scheme. */}}
{{- define "paddock.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: api, scheme: {{ . }}}
  periodSeconds: 3
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, port: api, scheme: {{ . }}}
  timeoutSeconds: 10
  failureThreshold: 12
{{- end }}

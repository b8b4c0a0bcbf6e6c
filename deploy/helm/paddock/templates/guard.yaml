{{- $guards := .Values.node.guards -}}
{{- if and .Values.node.followCordon (kindIs "invalid" $guards) -}}
{{- $guards = lookup "v1" "Node" "" "" | dig "items" list | len -}}
{{- end -}}
{{- if and .Values.node.followCordon $guards -}}
{{- $labels := include "paddock.labels" (list . "guard") -}}
{{- $class := printf "%s-%s-guard" .Release.Namespace .Release.Name -}}
# Below the priority at which an autoscaler adds a machine for a pod, so a guard too many only waits.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $class }}
value: -100
preemptionPolicy: Never
---
# `kubectl drain` waits for no pod of a DaemonSet. It waits for this one, which ends when its machine's node is empty.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-guard
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $guards }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0} # so that `helm --wait` does not wait for one too many
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.node.drainSeconds }}
      priorityClassName: {{ $class }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- $labels | nindent 18 }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: guard
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [paddock, cluster, guard, /run/guard/state]
          resources:
            requests: {cpu: 1m, memory: 16Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: guard, mountPath: /run/guard, readOnly: true}
      volumes:
        - {name: guard, hostPath: {path: {{ printf "%s/%s/%s/guard" .Values.node.hostPath .Release.Namespace .Release.Name | quote }}, type: DirectoryOrCreate}}
{{- end }}

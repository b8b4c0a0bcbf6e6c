apiVersion: v2
name: paddock
description: Sandboxes for AI agents, behind E2B's API
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"

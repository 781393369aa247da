services:
  app:
    release: sample
    manifests: [kept.yaml]
environments:
  default:
    kubernetes: { context: testbed, namespace: format-sample }

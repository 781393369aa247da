envs:
  # A registry that both Docker and the cluster can reach.
  IMAGE: ${REGISTRY:-127.0.0.1:5000}/swage-example/site

tasks:
  image:
    description: Build the site's image and push it
    build:
      context: site
      tags: $IMAGE
      push: true

  test:
    description: Fetch the deployed page
    image: busybox
    needs: [site]
    cmds:
      - wget -qO- http://site:8080 | grep Hello

services:
  greetings:
    description: A resource definition, and a resource of that kind
    manifests: [manifests]

  site:
    description: The site, from its chart
    deps: [image]
    needs: [greetings]
    helm:
      chart: chart
      values:
        image: $IMAGE

environments:
  default:
    kubernetes:
      context: ${CONTEXT:-testbed}
      namespace: ${NAMESPACE:-swage-example}

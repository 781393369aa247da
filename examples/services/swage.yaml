# A container task beside a service: this one needs Docker.
services:
  redis:
    description: Counts the visits
    image: redis:7
    healthcheck:
      cmd: redis-cli ping

tasks:
  visit:
    description: Count five visits in Redis
    image: node:20
    needs: [redis]
    src: [visit.mjs]
    generates: [out]
    cmds:
      - node visit.mjs

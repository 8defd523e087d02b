# `serve` with a TURN relay, on a Linux host. docs/install.md explains the variables, the ports and HTTPS.

services:
  agent:
    build: .
    # A call's audio takes any free UDP port, so there is no range to publish.
    network_mode: host
    command:
      - serve
      - --host=127.0.0.1 # callers come through your HTTPS proxy
      - --set=webrtc.stun=["stun:${PUBLIC_IP:?set it to the IPv4 address at which callers reach this host}:3478"]
      - --set=webrtc.turn=["turn:${PUBLIC_IP}:3478", "turn:${PUBLIC_IP}:3478?transport=tcp"]
    environment:
      VOICEAGENT_TOKEN: ${VOICEAGENT_TOKEN:?set it to a long random token}
      VOICEAGENT_TURN_SECRET: ${VOICEAGENT_TURN_SECRET:?set it to a long random secret}
    volumes:
      - models:/models
      - calls:/calls # add --record=/calls to the command
    stop_grace_period: 45s # longer than serve.drain_s
    depends_on: [relay] # so it is stopped last, and carries the calls while they drain
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  relay:
    build:
      context: .
      target: relay
    network_mode: host
    command: [-c, /etc/relay.conf]
    configs:
      - source: relay
        target: /etc/relay.conf
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

configs:
  relay: # a file, because any user of the host can read a command line
    content: |
      use-auth-secret
      static-auth-secret=${VOICEAGENT_TURN_SECRET}
      realm=voiceagent
      fingerprint

      listening-ip=${LOCAL_IP:-${PUBLIC_IP}}
      relay-ip=${LOCAL_IP:-${PUBLIC_IP}}
      external-ip=${PUBLIC_IP}/${LOCAL_IP:-${PUBLIC_IP}}
      min-port=61000
      max-port=61999

      # It relays UDP to this host, and nothing else to anywhere.
      denied-peer-ip=0.0.0.0-255.255.255.255
      denied-peer-ip=::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff
      allowed-peer-ip=${LOCAL_IP:-${PUBLIC_IP}}
      no-multicast-peers
      no-tcp-relay

      # These make its answers smaller, and so of less use for flooding a forged sender.
      no-rfc5780
      no-stun-backward-compatibility
      no-software-attribute

      no-cli
      no-tls
      no-dtls
      log-file=stdout
      pidfile=/tmp/relay.pid
      userdb=/tmp/relay.db

volumes:
  models:
  calls:

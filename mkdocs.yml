# `.venv/bin/mkdocs serve` shows the manual, and `.venv/bin/mkdocs build --strict` checks it and writes site/.
site_name: voiceagent
use_directory_urls: false  # so that site/index.html opens from the disk
theme:
  name: readthedocs
  highlightjs: false  # it would come from another host; Pygments colours the code at build time
  navigation_depth: 2
  sticky_navigation: false  # it scrolls the search box out of sight
extra_css: [code.css, manual.css]
hooks: [scripts/mkdocs_hooks.py]
markdown_extensions:
  - codehilite: { guess_lang: false }
  - toc: { permalink: "#" }
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - Installing: install.md
      - Tutorial: tutorial.md
      - Talking to an agent: talking.md
      - Moving from Pipecat: from-pipecat.md
      - Moving from LiveKit Agents: from-livekit.md
  - Build an application:
      - Tools: tools.md
      - Tools from MCP servers: mcp.md
      - Hooks and steering: applications.md
      - Following events: events.md
  - Choose models and voices:
      - Profiles and local models: profiles.md
      - Vendors and fallbacks: providers.md
      - Models on another machine: engines.md
      - Your own provider: own-provider.md
      - Languages: languages.md
  - Tune the conversation:
      - Turn-taking: turns.md
      - Noise and echo: hearing.md
      - How replies are spoken: speaking.md
      - Skipping waits: shortcuts.md
  - Test and debug:
      - Writing tests: testing.md
      - Simulated callers: simulate.md
      - Replaying calls: replay.md
      - Reports: reports.md
      - Probing a provider: probe.md
      - Importing calls: import.md
      - Sharing a recording: sharing.md
  - Deploy:
      - Serving: serve.md
      - WebRTC: webrtc.md
      - Realtime clients: realtime.md
      - Tracing: tracing.md
      - Capacity: capacity.md
  - Reference:
      - Glossary: glossary.md
      - Python API: api.md
      - Events: event-reference.md
      - Settings: settings.md
      - Commands: commands.md
      - Recording format: recordings.md
      - Performance: performance.md
      - Architecture: architecture.md

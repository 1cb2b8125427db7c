site_name: Handrail
theme: readthedocs
markdown_extensions: [tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {show_root_heading: true, show_source: false, show_bases: false, heading_level: 3}
nav:
  - index.md
  - Constrain: [json-schema.md, constraints.md, tool-calls.md, engine.md]
  - Generate: [generation.md, concepts.md, trace.md, methods.md]
  - Guard: [guards.md]
  - Run: [cli.md, server.md, batch.md]
  - Hosts: [hosts/transformers.md, hosts/llama-cpp.md, hosts/vllm.md, hosts/sglang.md]
  - Reference: [api.md, limits.md, performance.md, architecture.md, migrating.md]

# The sections that deerflow-core reads, as DeerFlow writes them.
skills:
  path: skills

token_budget:
  enabled: true
  max_tokens: 200000

subagents:
  timeout_seconds: 600
  max_total_per_run: 6
  agents:
    general-purpose:
      max_turns: 20
  custom_agents:
    analyst:
      description: Answers one question about one region's sales
      system_prompt: Work from the data, and follow your skills.
      tools: [sales]
      skills: [margins]
      max_turns: 8
      timeout_seconds: 120

from voiceagent import Agent

Agent("You are a concise assistant. Answer in one short sentence.").talk()

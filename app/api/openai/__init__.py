"""Chat Completions, so that OpenAI's SDKs and chat front ends can operate devices."""

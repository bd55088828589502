"""OpenAI's speech API over HTTP. `app` is the same whether its engine is in this process or on Ray Serve."""

# The calling app brings the tools, so only a model is configured. With MODEL, MODEL_URL and MODEL_KEY set:
#
#   DEVICEGATE_CONFIG=examples/client-tools/devicegate.yaml devicegate serve
#
# Then: python examples/client-tools/phone.py "It is dark in here."

models:
  main:
    model: ${MODEL}
    base_url: ${MODEL_URL}
    api_key: ${MODEL_KEY:-}

# Two Python functions as tools. With MODEL, MODEL_URL and MODEL_KEY set:
#
#   DEVICEGATE_CONFIG=examples/functions/devicegate.yaml devicegate serve
#
# Then ask for "the product of 31283 and 2323, added to 5".

models:
  main:
    model: ${MODEL}
    base_url: ${MODEL_URL}
    api_key: ${MODEL_KEY:-}

functions:
  - {target: "arithmetic.py:numsum", access: read}
  - {target: "arithmetic.py:numprod", access: read}

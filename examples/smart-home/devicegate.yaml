# An agent written as function bodies. With MODEL, MODEL_URL and MODEL_KEY set:
#
#   DEVICEGATE_CONFIG=examples/smart-home/devicegate.yaml devicegate serve
#
# Then create a session with {"agent": "home"}, and say "Turn on the lights".

models:
  main:
    model: ${MODEL}
    base_url: ${MODEL_URL}
    api_key: ${MODEL_KEY:-}

agents:
  home: {target: "home.py:SmartHome.handle", reads: [get_states]}

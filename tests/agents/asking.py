import json


def result(value):
    return json.dumps({"result": value})


def ask(gateway, text="go", **body):
    return gateway.say(text, gateway.session(agent="a"), **body)


def outcomes(run):
    return [(call["name"], call["status"], code_of(call)) for call in run["tool_calls"]]


def code_of(run_or_call):
    return run_or_call["error"] and run_or_call["error"]["code"]

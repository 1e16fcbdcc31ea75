from tests.harness import definition

RUNTIMES = ("torch", "onnxruntime", "openvino", "ctranslate2")


def llm(folder, prompt_tokens=12, new_tokens=6, **args):
    return definition(str(folder), kind="llm", prompt_tokens=prompt_tokens, new_tokens=new_tokens, **args)


def on(*backends, **settings):
    return [{"backend": name, **settings} for name in backends]

def agreement(outputs, expected):
    return (outputs.argmax(-1) == expected.argmax(-1)).mean()


def first_input(outputs, inputs):
    return inputs["x"].flat[0]


def no_number(outputs, expected):
    return outputs


def accuracy(outputs, *, inputs, expected=None):
    return (outputs.argmax(-1) == expected.argmax(-1)).mean() + 0 * inputs["x"].size


def spread(outputs):
    return outputs.std()

from graphconv.convert import Converter


class OnnxConverter(Converter):
    pass

from graphconv.convert import Converter


class TorchConverter(Converter):
    pass

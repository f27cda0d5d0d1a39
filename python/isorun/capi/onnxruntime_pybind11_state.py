"""onnxruntime's exceptions. isorun tells fewer kinds apart, so each is the class that it raises in such a case."""

from isorun import _errors

InvalidArgument = InvalidGraph = InvalidProtobuf = NoSuchFile = NotImplemented = _errors.InvalidArgument
EPFail = _errors.DeviceError
Fail = RuntimeException = _errors.Error

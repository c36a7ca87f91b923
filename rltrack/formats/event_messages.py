"""The part of TensorBoard's protocol buffers that holds scalars and settings.

Declared here because the packages that ship the full definitions import torch or need a server's
worth of dependencies. Protobuf skips the fields that are left out.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Message, then field number, then "[repeated] type name".
_MESSAGES = {
    "Event": {
        1: "double wall_time",
        2: "int64 step",
        3: "bytes file_version",
        5: "Summary summary",
        7: "SessionLog session_log",
    },
    "SessionLog": {1: "int32 status"},
    "Summary": {1: "repeated Value value"},
    "Value": {1: "bytes tag", 2: "float simple_value", 8: "Tensor tensor", 9: "Metadata metadata"},
    "Metadata": {1: "PluginData plugin_data"},
    "PluginData": {1: "bytes plugin_name", 2: "bytes content"},
    "Tensor": {
        1: "int32 dtype",
        2: "Shape tensor_shape",
        4: "bytes tensor_content",
        5: "repeated float float_val",
        6: "repeated double double_val",
        7: "repeated int32 int_val",
        8: "repeated bytes string_val",
        10: "repeated int64 int64_val",
        11: "repeated bool bool_val",
        13: "repeated int32 half_val",
        16: "repeated uint32 uint32_val",
        17: "repeated uint64 uint64_val",
    },
    "Shape": {2: "repeated Dimension dim"},
    "Dimension": {1: "int64 size"},
    "Hyperparameters": {3: "SessionStart session_start_info"},
    "SessionStart": {1: "repeated Setting hparams"},
    "Setting": {1: "bytes key", 2: "SettingValue value"},
    "SettingValue": {2: "double number_value", 3: "bytes string_value", 4: "bool bool_value"},
}


def _message_classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="events.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            *repeated, kind, name = declaration.split()
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Event, Hyperparameters = _message_classes("Event", "Hyperparameters")

"""torch's adapter."""

from collections.abc import Hashable, Sequence
from typing import Any

from freetree._arrays.adapter import Adapter, Memory, Traits, imported
from freetree._base.errors import clip


class TorchAdapter(Adapter):
    name = title = "torch"

    def owns(self, value: object) -> bool:
        return isinstance(value, imported("torch", "Tensor"))

    def is_parameter(self, value: object) -> bool:
        return isinstance(value, imported("torch.nn", "Parameter"))

    def is_plain(self, array: Any) -> bool:
        return (
            (type(array) is imported("torch", "Tensor") or type(array) is imported("torch.nn", "Parameter"))
            and _is_strided(array)
            and not (array.is_quantized or array.is_conj() or array.is_neg())
        )

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype).removeprefix("torch.")

    def dtype(self, name: str) -> Any:
        torch = self.module
        if not isinstance(dtype := getattr(torch, name, None), torch.dtype):
            raise ValueError(f"torch {torch.__version__} has no {name}; upgrade it")
        return dtype

    @property
    def array_class(self) -> Any:
        """For `issubclass`. It is `()` until torch has been imported."""
        return imported("torch", "Tensor")

    @property
    def plain_classes(self) -> tuple[Any, ...]:
        """Those that add nothing to what an operation does."""
        return self.array_class, imported("torch.nn", "Parameter")

    def is_dense(self, tensor: Any) -> bool:
        return _is_strided(tensor) and not tensor.is_quantized

    def dlpack_exchange(self, cls: type) -> object:
        """The capsule through which C finds the memory of this class's tensors. Old releases and subclasses lack it."""
        is_own = cls is self.array_class or cls is imported("torch.nn", "Parameter")
        return getattr(cls, "__dlpack_c_exchange_api__", None) if is_own else None

    def wrapped(self, tensor: Any) -> list[Any]:
        """The tensors in which a subclass such as DTensor keeps its data."""
        names = tensor.__tensor_flatten__()[0] if hasattr(type(tensor), "__tensor_flatten__") else ()
        return [getattr(tensor, name) for name in names]

    def dressed_as(self, tensor: Any, model: Any) -> Any:
        """A new tensor, as the same kind of variable as another: a Parameter, a leaf that wants gradients, a buffer."""
        if type(tensor) is not type(model):
            tensor = self.array_class._make_subclass(type(model), tensor, model.requires_grad)
        elif model.requires_grad and model.is_leaf:
            tensor.requires_grad_()
        vars(tensor).update(vars(model))
        return tensor

    def version(self, tensor: Any) -> int | None:
        """A number that rises when torch writes to the tensor. One from inference mode has none."""
        return None if tensor.is_inference() else tensor._version

    def to_bytes(self, tensor: Any) -> bytearray:
        """A copy of the elements of a plain tensor that has some."""
        copy = bytearray(tensor.numel() * tensor.element_size())
        self.module.frombuffer(copy, dtype=tensor.dtype).view(tensor.shape).copy_(tensor.detach())
        return copy

    def memory(self, array: Any) -> Memory | None:
        if not _is_strided(array):
            return None
        try:
            # A fake tensor, which torch.compile traces with, claims a device but keeps its storage on "meta".
            if type(array) is not imported("torch", "Tensor") and array.untyped_storage().device.type == "meta":
                return None
            address = array.data_ptr()
        except RuntimeError:  # wrapped by a transform, or by a subclass
            return None
        if not address or not array.numel() or (not array.is_cpu and array.is_meta):
            return None
        size, device = array.element_size(), "cpu" if array.is_cpu else str(array.device)
        return Memory(device, address, tuple(array.shape), tuple([size * step for step in array.stride()]), size, True)

    def bits(self, array: Any) -> Any:
        size = array.element_size()
        try:
            if array.is_quantized or size > 8:
                raise TypeError(f"no integer holds an element of {array.dtype}")
            signed = array.detach().resolve_conj().resolve_neg().view(self.dtype(f"int{8 * size}"))
            return signed.numpy(force=True).view(f"u{size}")
        except (TypeError, RuntimeError) as error:  # sparse, traced, or without data
            raise ValueError(f"it is not a dense array with its data at hand: {clip(str(error), 200)}") from error

    def from_bits(self, bits: Any, dtype: str) -> Any:
        return self.module.from_numpy(bits.view(f"i{bits.itemsize}")).view(self.dtype(dtype))

    def take_apart(self, array: Any) -> tuple[Any, Traits]:
        if array.numel() and self.memory(array) is None and array.device.type in ("cpu", "meta"):
            raise ValueError("it is not a dense array with its data at hand; make it dense, or save its parts")
        return array, Traits(self.name, self.is_parameter(array), array.requires_grad)

    def traits_like(self, template: Any, saved: Traits) -> Traits:
        place = None if template.is_meta or template.is_cpu else template.device
        return Traits(self.name, self.is_parameter(template), template.requires_grad, place=place)

    def restore(self, bits: Any, dtype: str, traits: Traits) -> Any:
        tensor = self.from_bits(bits, dtype)
        tensor = tensor if traits.place is None else tensor.to(traits.place)
        grad = traits.requires_grad and (tensor.is_floating_point() or tensor.is_complex())
        return self.module.nn.Parameter(tensor, grad) if traits.parameter else tensor.requires_grad_(grad)

    def meta_key(self, tensor: Any) -> Hashable:
        """Equal for tensors on the meta device that would be the same view of one memory."""
        return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.dtype, tensor.shape, tensor.stride()

    def namespace(self, arrays: Sequence[Any]) -> Any:
        return self.module

    def asarray(self, value: Any, dtype: Any = None) -> Any:
        return self.module.as_tensor(value, dtype=dtype)

    def stack(self, arrays: Sequence[Any], axis: int) -> Any:
        return self.module.stack(arrays, axis)  # a class that overrides it may know the axis only as `dim`

    def to_numpy(self, tensor: Any) -> Any:
        """Its values, densely. NumPy has no bfloat16 and its like, so they are widened, which is exact."""
        tensor = tensor.detach()
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        narrow = tensor.is_floating_point() and tensor.element_size() < 4 and tensor.dtype is not self.dtype("float16")
        return (tensor.float() if narrow else tensor).numpy(force=True)

    def unwrap_to_numpy(self, tensor: Any) -> Any:
        """`to_numpy`, which also works inside `grad` and `vmap`. The mapped axes come first."""
        functorch = self.module._C._functorch
        with self.module._C._DisableFuncTorch():
            while functorch.is_functorch_wrapped_tensor(tensor):
                axis, tensor = functorch.maybe_get_bdim(tensor), functorch.get_unwrapped(tensor)
                tensor = tensor.movedim(axis, 0) if axis > 0 else tensor
            return self.to_numpy(tensor)

    def stored_parts(self, tensor: Any) -> list[Any]:
        """The dense tensors that a sparse one is kept in, its values first. Nothing for any other."""
        if tensor.layout is imported("torch", "strided") or "sparse" not in str(tensor.layout):
            return []
        if tensor.is_sparse:  # COO, whose public accessors refuse repeated indices
            return [tensor._values(), tensor._indices()]
        if str(tensor.layout).endswith("r"):
            return [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
        return [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]


def _is_strided(tensor: Any) -> bool:
    return tensor.layout is imported("torch", "strided") and not tensor.is_nested


TORCH = TorchAdapter()

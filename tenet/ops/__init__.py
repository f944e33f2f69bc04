"""Operations on tensors."""

from tenet.ops import arithmetic as arithmetic

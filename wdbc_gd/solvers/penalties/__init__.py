"""The penalties. Methods and the certificate know only `Penalty`."""

from .base import Penalty
from .elastic_net import ColumnPenalty, ElasticNet
from .group_lasso import GroupLasso

__all__ = ["ColumnPenalty", "ElasticNet", "GroupLasso", "Penalty"]

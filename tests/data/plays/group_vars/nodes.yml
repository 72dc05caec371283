from_groups: pair
from_host: pair

; inherits: c-family

(struct_specifier name: (_) body: (_)) @type @documented

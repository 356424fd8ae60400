; What C and C++ share. The captures are explained in spans.py.

; Only a declarator with parameters tells a function from what a macro makes of a block.
((function_definition declarator: (_) @_declarator) @func @documented
  (#match? @_declarator "\\("))

[(enum_specifier name: (_) body: (_)) (union_specifier name: (_) body: (_))] @type @documented

(type_definition type: (_) @definition) @type @documented

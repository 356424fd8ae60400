; The captures are explained in spans.py.
; shallow: 4

(header) @pkg

; A signature and the equations that follow it are one function. Local ones get no tag.
([
  (declarations [
    (signature name: (_) @name)
    (function name: (_) @name)
    (function . (infix operator: (_) @name))
    (bind name: (_) @name)
  ] @func)
  (class_declarations [
    (signature name: (_) @name)
    (function name: (_) @name)
    (function . (infix operator: (_) @name))
    (bind name: (_) @name)
  ] @func)
  (instance_declarations [
    (signature name: (_) @name)
    (function name: (_) @name)
    (function . (infix operator: (_) @name))
    (bind name: (_) @name)
  ] @func)
])

[(data_type) (newtype) (type_synonym) (type_family) (data_family)] @type

[(class) (instance)] @class

(haddock) @comment

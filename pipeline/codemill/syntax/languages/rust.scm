; The captures are explained in spans.py.
; shallow: 0 fn struct enum union type trait impl macro_rules

[(function_item) (function_signature_item) (macro_definition)] @func @documented

[(struct_item) (enum_item) (union_item) (type_item) (trait_item)] @type @documented

(impl_item) @class @documented

(attribute_item) @decorator

((attribute_item) @test_decorator
  (#match? @test_decorator "^#\\[(\\w+::)*(test|rstest|bench)[\\](]"))

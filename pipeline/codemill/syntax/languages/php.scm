; The captures are explained in spans.py.
; shallow: 2 function class trait interface enum

(namespace_definition !body) @pkg

[(function_definition) (method_declaration)] @func @documented

[(class_declaration) (trait_declaration)] @class @documented

[(interface_declaration) (enum_declaration)] @type @documented

(method_declaration name: (name) @_name (#match? @_name "^test($|[^a-z])")) @test

(method_declaration
  attributes: (attribute_list (attribute_group (attribute (name) @_name)))
  (#eq? @_name "Test")) @test

; The captures are explained in spans.py.

(package_declaration) @pkg

[(method_declaration) (constructor_declaration) (compact_constructor_declaration)] @func @documented

[(class_declaration) (record_declaration)] @class @documented

[(interface_declaration) (enum_declaration) (annotation_type_declaration)] @type @documented

(field_declaration) @documented

(method_declaration
  (modifiers [(marker_annotation name: (_) @_name) (annotation name: (_) @_name)])
  (#match? @_name "(^|\\.)(Test|ParameterizedTest|RepeatedTest|TestFactory)$")) @test

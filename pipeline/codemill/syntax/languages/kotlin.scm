; The captures are explained in spans.py.

(package_header) @pkg

[(function_declaration) (secondary_constructor)] @func @documented

[(class_declaration "class") (object_declaration) (companion_object)] @class @documented

[(class_declaration "interface") (type_alias)] @type @documented

(function_declaration
  (modifiers (annotation) @_name)
  (#match? @_name "^@([\\w.]+\\.)?(Test|ParameterizedTest|RepeatedTest)\\b")) @test

; Outside a class, the grammar may read `@A("b")` as an expression of its own.
(source_file
  (annotated_expression) @decorator
  (#match? @decorator "^(@[\\w.:]++(\\([^@]*\\))?\\s*+)+$"))

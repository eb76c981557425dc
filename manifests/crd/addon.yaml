apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addons.skerry.io
spec:
  group: skerry.io
  scope: Namespaced
  names: {kind: Addon, plural: addons, singular: addon}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Server, type: string, jsonPath: .spec.server}
        - {name: Source, type: string, jsonPath: .spec.source}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: The state of one manifest file. skerry writes it; to change it, change the file.
          type: object
          properties:
            spec:
              type: object
              properties:
                source: {type: string, description: The file's path.}
                server: {type: string, description: The server whose copy of the file counts.}
                checksum: {type: string, description: The SHA-256 of that copy.}
                modified: {type: string, format: date-time, description: Another server's copy counts once it is newer than this.}
            status:
              type: object
              properties:
                state: {type: string, description: "Applying, Applied, Failed, Skipped or Orphaned."}
                message: {type: string}
                kinds:
                  description: The kinds among which objects that have left the file are looked for.
                  type: array
                  items:
                    type: object
                    properties:
                      group: {type: string}
                      version: {type: string}
                      kind: {type: string}

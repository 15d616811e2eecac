"""Show what was assumed about a file, and let the operator overrule each assumption."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QLineEdit, QPlainTextEdit, QWidget

from evtrack.errors import EvtrackError
from evtrack.gui.widgets import form, label
from evtrack.ingest.options import HELP, ReadOptions, parse_options


class ReadDialog(QDialog):
    def __init__(self, parent: QWidget, findings: list[str], options: ReadOptions) -> None:
        """After it is accepted, `options` holds the operator's choice."""
        super().__init__(parent)
        self.setWindowTitle("How the file is read")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(680)
        self.options = options
        self.findings = QPlainTextEdit(readOnly=True)
        self.findings.setMaximumHeight(150)
        self.findings.setPlainText(
            "\n".join(findings) or "The file states everything; nothing was assumed or repaired."
        )
        layout, present = form(self), options.as_text()
        layout.addRow(self.findings)
        self.fields: dict[str, QLineEdit | QCheckBox] = {}
        for name, hint in HELP.items():
            if hint == "yes or no":
                self.fields[name] = switch = QCheckBox()
                switch.setChecked(name in present)
            else:
                self.fields[name] = QLineEdit(present.get(name, ""), placeholderText=hint)
            layout.addRow(name, self.fields[name])
        self.problem = label(role="error")
        self.problem.setWordWrap(True)
        layout.addRow(self.problem)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        layout.addRow(buttons)
        buttons.addButton("Open again with these", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.button(QDialogButtonBox.StandardButton.Close).setAutoDefault(False)
        buttons.accepted.connect(self._apply)
        buttons.rejected.connect(self.reject)

    def _apply(self) -> None:
        values = {
            name: field.isChecked() if isinstance(field, QCheckBox) else field.text().strip()
            for name, field in self.fields.items()
        }
        try:
            self.options = parse_options({name: value for name, value in values.items() if value})
        except EvtrackError as error:
            self.problem.setText(str(error))
        else:
            self.accept()

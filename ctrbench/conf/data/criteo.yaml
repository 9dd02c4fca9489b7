# Criteo's display-advertising log. With no path it reads data/criteo/train.txt, and where that is
# absent, a generated sample called criteo-synthetic.
name: criteo
label: label
columns: [label, I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13, C1, C2, C3, C4, C5, C6,
  C7, C8, C9, C10, C11, C12, C13, C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
numeric: [I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13]
categorical: [C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13, C14, C15, C16, C17, C18,
  C19, C20, C21, C22, C23, C24, C25, C26]
infer: false
